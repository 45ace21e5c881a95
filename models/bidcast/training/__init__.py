"""The two networks, their losses, one fit loop and the ONNX export. torch lives only here."""
