"""For each build tool: its GPU options, its plain build, and what it records in a build folder."""
