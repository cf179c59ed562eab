"""The list of the commands of `odvs registry`, by task."""

from odvs.cli.registry import entries, export, glossary, publishing, schema_versions, search
from odvs.cli.sections import sectioned_app

app = sectioned_app(
    {
        "Find datasets": {
            "list": search.list_entries,
            "search": search.search,
            "info": search.info,
            "stats": search.stats,
        },
        "Describe datasets": {
            "register": entries.register,
            "edit": entries.edit,
            "constrain": entries.constrain,
            "glossary": glossary.app,
            "location": schema_versions.location,
            "major": schema_versions.major,
            "delete": entries.delete,
        },
        "Inspect versions": {
            "versions": schema_versions.versions,
            "profile": publishing.profile,
            "lineage": publishing.lineage,
            "pipelines": publishing.pipelines,
            "locate": schema_versions.locate,
            "card": publishing.card,
        },
        "Back up and rebuild": {
            "export": export.export,
            "import": export.import_file,
            "rebuild": export.rebuild,
        },
    },
    help="Describe and find datasets.",
)
