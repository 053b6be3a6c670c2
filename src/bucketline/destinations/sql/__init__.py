"""Loading files into database tables: DuckDB, SQLite and PostgreSQL."""
