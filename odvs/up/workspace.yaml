load_from:
  - python_module:
      module_name: odvs_assets.definitions
      location_name: odvs
