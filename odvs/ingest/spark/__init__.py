"""The steps on Spark. Each gives the local engine's code its share of the rows."""
