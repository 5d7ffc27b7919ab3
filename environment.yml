# conda env create -f environment.yml && conda activate xilkit && jupyter lab notebooks
name: xilkit
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - --editable .[lab]
