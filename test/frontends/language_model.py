"""A language model from Hugging Face, in strict mode. `make test-generate` runs this file."""

import torch
import transformers as hf
from torch_harness import Compiled

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_eagers_tokens_from_three_programs():
    tokenizer = hf.AutoTokenizer.from_pretrained(NAME)
    model = hf.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    settings = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False}
    expected = model.generate(**prompt, **settings)
    compiled, counts = Compiled(model.forward), []

    def count_programs(tokens, scores):
        counts.append(len(compiled.executables))
        return scores

    model.forward = compiled.function
    actual = model.generate(**prompt, **settings, logits_processor=[count_programs])
    print(f"{tokenizer.decode(actual[0])!r}; programs after each token: {counts}")
    assert torch.equal(actual, expected)
    assert counts == [1, 2, *[3] * 6]
