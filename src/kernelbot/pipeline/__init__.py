"""The one way from a request to a result. Every front end goes through it."""
