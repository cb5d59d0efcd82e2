"""Reads and alters the files that the product writes."""

import hashlib
import json

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from concept_eraser.files.picks import Pick, find


def metadata_of(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


def data_checksum(data):
    return "0x" + hashlib.sha256(data[8 + int.from_bytes(data[:8], "little") :]).hexdigest()


def rewrite(path, change):
    """Change a file's tensors, records or metadata, keeping its checksum right."""
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    metadata, records = metadata_of(path), json.loads(bytes(tensors["records"].tolist()))
    change(tensors, records, metadata)
    tensors["records"] = torch.tensor(list(json.dumps(records).encode()), dtype=torch.uint8)
    metadata["modelspec.hash_sha256"] = data_checksum(save(tensors))
    path.write_bytes(save(tensors, metadata))


def select(library, name, architecture, file_type="eraser"):
    return find(Pick(name, type=file_type), architecture, library).fitted
