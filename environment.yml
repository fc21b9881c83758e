# conda env create -f environment.yml && conda activate pyro-corrbm && pip install --no-deps -e .
name: pyro-corrbm
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pytorch-cpu
  - pyro-ppl
  - transformers
  - accelerate
  - safetensors
  - scikit-learn
  - regex
  - onnx
  - onnxruntime
  - platformdirs
  - pandas
  - xarray
  - arviz>=1
  - h5netcdf
  - h5py
  - matplotlib-base
  - lazy_loader
  - pooch
  - filelock
  - tqdm
  - typer
  - jinja2
  - beautifulsoup4
  - openpyxl
  - pyarrow
  - pytest
  - pytest-xdist
  - ipykernel
  - nbclient
  - pip:
      - graphviz
      - mapie
      - sentence-transformers>=6.0  # conda-forge has only earlier ones
