"""A journal in PostgreSQL, by way of psycopg, which is imported when it is first used."""
