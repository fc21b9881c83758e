"""The constants that were set on data. Read each at call time, as ``_tuned.NAME``, for studies to patch."""
