"""Everything that runs on Spark: the session, blocks, passes, joins and batch scoring."""
