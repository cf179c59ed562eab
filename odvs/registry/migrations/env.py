"""Alembic's entry point, which runs the migrations on the connection that the registry gives it."""

from alembic import context

from odvs.registry.tables import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    render_as_batch=True,
    version_table=VERSION_TABLE,
)
with context.begin_transaction():
    context.run_migrations()
