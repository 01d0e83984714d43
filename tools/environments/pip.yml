# Fetches the source package that holds the headers of Apache DataSketches.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - setuptools
  - wheel
