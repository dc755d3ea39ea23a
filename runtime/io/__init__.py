"""Input and output: files, tabular data, data frames and images."""
