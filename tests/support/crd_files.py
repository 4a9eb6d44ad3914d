"""Another operator's CRDs, as an argument of a command."""

import argparse
from pathlib import Path

import yaml


def crds_in(folder):
    files = sorted(Path(folder).glob("*.yaml"))
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    documents = (found for file in files for found in yaml.load_all(file.read_bytes(), loader))
    crds = [d for d in documents if d and d.get("kind") == "CustomResourceDefinition"]
    if not crds:
        raise argparse.ArgumentTypeError(f"no *.yaml file in {folder} holds a CRD")
    return crds
