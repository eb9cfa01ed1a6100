"""Writing records as CSV, JSON Lines, Excel and Parquet, and text for a terminal."""
