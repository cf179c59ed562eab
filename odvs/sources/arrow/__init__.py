"""Reading sources that bring their own types: Parquet, Arrow, ORC and frames."""
