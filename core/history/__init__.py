"""The rows that a pipeline has read, as numbered changes in Parquet files, and each target's place among them."""
