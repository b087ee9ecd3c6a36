"""Files and tables in, one checked ratings DataFrame out."""
