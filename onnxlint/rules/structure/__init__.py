"""Names, edges and stored data."""
