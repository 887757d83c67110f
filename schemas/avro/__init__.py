"""Avro as another spelling of the JSON that Foldbox checks, folds and stores.

Whatever arrives as Avro is turned into JSON first, so both formats meet the same checks and get the
same verdicts. `python -m foldbox.schemas.avro` writes the `.avsc` files.
"""
