"""The English test model: a small UNet that reads real English through frozen SigLIP text."""
