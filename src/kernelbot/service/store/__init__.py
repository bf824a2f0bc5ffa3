"""The database: its tables, and the life of the rows in them."""
