"""The part of an exported model's card that tells how to run it without mpsim."""

from .description import GRAPH, TOKENIZER, ModelDescription

_PROGRAM = f"""\
In this folder, with only `pip install onnxruntime tokenizers`:

```python
import os; os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime reports to its makers
import onnxruntime, tokenizers

tokenizer = tokenizers.Tokenizer.from_file("{TOKENIZER}")
tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1.0 on
session = onnxruntime.InferenceSession("{GRAPH}")
pairs = [("A man is playing a guitar.", "Someone plays an instrument.")]
batch = tokenizer.encode_batch(TEXTS)
fields = {{"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}}
inputs = {{each.name: [getattr(row, fields[each.name]) for row in batch] for each in session.get_inputs()}}
OUTPUTS = session.run(None, inputs)
```
"""


def how_to_run(description: ModelDescription) -> str:
    """The program, and what a caller must know of its inputs and outputs, in Markdown."""
    export, calibration = description.onnx, description.calibration
    assert export is not None
    first, second = (f"{prefix!r} + " if prefix else "" for prefix in export.prefixes)
    if description.system == "cross_encoder":
        texts, outputs, unit = "pairs", "scores, _", "a pair"
        facts = ["`scores` has a row for each pair."]
    else:
        texts, outputs, unit = (
            f"[text for a, b in pairs for text in ({first}a, {second}b)]",
            "vectors, scores",
            "a text",
        )
        facts = [
            "`vectors` has a row of unit length for each text, and `scores` one for each two texts.",
            f"Prefixes: {'those in the program, on every text' if first or second else 'none'}.",
        ]
    if calibration:
        facts.append(f"Threshold: a score above {calibration.threshold!r} is a yes.")
    if description.target.classes:
        facts.append("The columns of `scores` are the classes, in the order above.")
    facts += [
        f"Length limit: {export.most_tokens} tokens for {unit}, special ones included. The tokenizer cuts there.",
        f"Weights: {'int8' if export.int8 else 'float32'}. Batches of a few texts of one length are fastest.",
    ]
    before, after = _PROGRAM.split("TEXTS")  # a prefix may hold any text
    program = before + texts + after.replace("OUTPUTS", outputs)
    return program + "\n" + "".join(f"- {fact}\n" for fact in facts) + "\nmpsim takes this folder too:\n\n"
