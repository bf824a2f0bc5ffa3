"""The data behind the table, the charts and the kernel's view of an HTML page. Its script only filters and draws."""
