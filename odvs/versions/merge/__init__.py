"""Three-way merging, which reverts, patches and working copies use too."""
