"""Collaborative filtering on Apache Spark, with Delta tables out."""
