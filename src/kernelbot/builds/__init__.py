"""From one commit to one measurement."""
