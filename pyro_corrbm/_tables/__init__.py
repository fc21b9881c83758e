"""Tables as people save them: CSV, TSV, JSON, Parquet, xlsx and folders of texts."""
