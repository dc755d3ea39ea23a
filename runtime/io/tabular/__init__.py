"""The one way in for rows: text, Parquet, data frames, arrays and databases."""
