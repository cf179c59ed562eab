"""SQL over datasets at any revision, on DuckDB or Spark.

Read run.py first: it is behind `store.sql`, and returns the `QueryResult` of result.py. query.py
runs the queries of declarations and pipelines, and analysis.py finds what a query reads.
statements/ changes rows on the local engine. The spark modules run statements on Spark without
letting them bypass a dataset's rules.
"""
