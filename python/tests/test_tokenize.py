"""Checks the function behind `tokenize` against real tokenizers, TRL's chat templates and TRL's own preparation."""

import copy
import datetime
import json
import random
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import datasets
import gigatoken
import numpy as np
import pyarrow as pa
import pytest
import tiktoken
import tokenizers
import transformers
import trl

import flightsrv
from flightsrv._map.key import key_of
from flightsrv._map.tokenize import tokenizing

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
END = "<|endoftext|>"
TEMPLATES = {
    path.stem: path.read_text()
    for path in (Path(trl.__file__).parent / "chat_templates").glob("*.jinja")
    if not re.search(r"_v\d+(_training)?$", path.stem)  # later revisions would double the time
}
TEXTS = [
    "Hello, world!",
    "",
    " two  spaces \n\n",
    "naïve cafe\u0301 日本語 🙂👩‍👩‍👧",
    f"a{END}b",
    "it's 12345",
    "word " * 2000,
]


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def calling(*arguments):
    calls = [{"name": "weather", "arguments": each} for each in arguments]
    return assistant("", tool_calls=[{"id": "abcdefghi", "type": "function", "function": call} for call in calls])


CHAT = [user("Ask one"), assistant("Reply é🙂"), user("Ask two"), assistant("Reply two")]
SYSTEM = {"role": "system", "content": "Be kind"}
RESULT = {"role": "tool", "name": "weather", "tool_call_id": "abcdefghi", "content": "Sunny"}
TOOL_CHAT = [user("Ask one"), calling({"city": "Oslo"}), RESULT, assistant("Reply one")]
CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Forecasts", "parameters": CITY}}]


@pytest.fixture(scope="module")
def smol(pretrained):
    return transformers.AutoTokenizer.from_pretrained(pretrained(SMOL))


@pytest.fixture(scope="module")
def gpt2(pretrained):
    return transformers.AutoTokenizer.from_pretrained(pretrained(GPT2))


@pytest.fixture(scope="module")
def with_bos(pretrained):
    return transformers.AutoTokenizer.from_pretrained(pretrained(SMOL), add_bos_token=True)


@pytest.fixture(scope="module")
def kinds(gpt2):
    """GPT-2's tokenizer in each form, with the options that the form needs."""
    fast, backend = gigatoken.Tokenizer(gpt2), copy.deepcopy(gpt2.backend_tokenizer)
    encoding = tiktoken.Encoding(
        "gpt2",
        pat_str=r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
        mergeable_ranks={token: rank for rank, token in fast.vocab.items() if token != END.encode()},
        special_tokens={END: gpt2.eos_token_id},
    )
    return {
        "transformers": (gpt2, {}),
        "name": (gpt2.name_or_path, {}),
        "tokenizers": (backend, {"eos_token": END}),
        "tiktoken": (encoding, {}),
        "gigatoken": (fast, {}),
        "gigatoken as_hf": (fast.as_hf(), {}),
        "gigatoken as_tiktoken": (fast.as_tiktoken(), {}),
        "object": (SimpleNamespace(encode_batch=backend.encode_batch), {"eos_token": END, "vocab_size": 50257}),
        "function": (lambda texts: gpt2(texts), {"eos_token": 50256, "vocab_size": 50257}),
    }


@pytest.fixture(scope="module")
def byt5():
    """A tokenizer that is written in Python, and adds its own end token."""
    return transformers.ByT5Tokenizer()


def run(tokenizer, columns, **options):
    batch = pa.record_batch(columns)
    return tokenizing(tokenizer, batch.schema, **options)(batch)


def chat_batch(messages, **columns):
    """Returns one row, with its messages and the other columns as JSON."""
    cells = {name: pa.array([json.dumps(cell)], pa.json_()) for name, cell in {"messages": messages, **columns}.items()}
    return pa.record_batch(cells)


def learned(tokenizer, row):
    """Returns the text of each run of labels."""
    assert all(label in (-100, token) for token, label in zip(row["input_ids"], row["labels"], strict=True))
    runs = " ".join(map(str, row["labels"])).split("-100")
    return [tokenizer.decode(list(map(int, run.split()))) for run in runs if run.strip()]


def learned_of(tokenizer, messages, **options):
    return learned(tokenizer, run(tokenizer, chat_batch(messages), **options).to_pylist()[0])


def random_texts():
    generator = random.Random(0)
    ranges = [(0, 0x7F), (0x20, 0x20), (0x80, 0x36F), (0x400, 0x6FF), (0x900, 0x97F), (0x2000, 0x206F)]
    ranges += [(0x3040, 0x30FF), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0x1F600, 0x1F64F)]
    return ["".join(chr(generator.randint(*generator.choice(ranges))) for _ in range(n)) for n in range(200)]


def test_every_kind_of_tokenizer_gives_the_same_documents(gpt2, kinds):
    texts = TEXTS + random_texts()
    expected = [[*ids, 50256] for ids in gpt2(texts)["input_ids"]]
    batch = pa.record_batch({"id": range(len(texts) + 1), "body": ["sliced off", *texts]}).slice(1)
    metadata = {"flightsrv.served_as": "int64", "flightsrv.filler": "50256"}
    schema = pa.schema([pa.field("input_ids", pa.list_(pa.uint16()), metadata=metadata)])
    for name, (tokenizer, options) in kinds.items():
        function = tokenizing(tokenizer, batch.schema, "body", **options)
        assert function.columns == ["body"]
        assert function(batch)["input_ids"].to_pylist() == expected, name
        assert function(batch.slice(0, 0)).schema.equals(schema, check_metadata=True), name


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google-bert/bert-base-uncased", None])
def test_an_end_token_that_the_tokenizer_adds_is_not_doubled(pretrained, byt5, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained(name)) if name else byt5
    assert run(tokenizer, {"text": TEXTS})["input_ids"].to_pylist() == tokenizer(TEXTS)["input_ids"]


@pytest.mark.parametrize("wrap", [lambda tokenizer: tokenizer, gigatoken.Tokenizer])
def test_documents_begin_as_the_tokenizer_begins_them_and_end_once(gpt2, wrap):
    backend = copy.deepcopy(gpt2.backend_tokenizer)
    backend.post_processor = tokenizers.processors.TemplateProcessing("! $A", special_tokens=[("!", 0)])
    backend.enable_truncation(2)
    backend.enable_padding(length=9)
    texts = pa.array(["sliced off", "a", f"a{END}", END * 2, "a b b b"], pa.large_string())[1:]
    rows = run(wrap(backend), {"text": texts}, max_length=4, eos_token=END)["input_ids"].to_pylist()
    assert gpt2.decode(rows) == [f"!a{END}", f"!a{END}", f"!{END}", f"!a b{END}"]


def test_the_last_call_of_a_tokenizer_changes_neither_ids_nor_key(smol):
    batch, used = pa.record_batch({"text": TEXTS}), copy.deepcopy(smol)
    used(TEXTS, truncation=True, padding="max_length", max_length=3)
    used.name_or_path = "/another/folder"
    state = used.backend_tokenizer.to_str()
    fresh, function = tokenizing(smol, batch.schema), tokenizing(used, batch.schema)
    key = key_of(fresh)
    assert function(batch) == fresh(batch)
    assert used.backend_tokenizer.to_str() == state
    assert (fresh.name, key_of(function)) == ("tokenize with SmolLM2-135M-Instruct", key)

    used.add_tokens(["world"])
    assert key_of(tokenizing(used, batch.schema)) != key
    assert key_of(tokenizing(smol, batch.schema, max_length=9)) != key


def test_a_worker_imports_no_framework(smol, kinds, tmp_path):
    texts, chats = pa.record_batch({"text": TEXTS}), chat_batch(CHAT)
    jobs = [(tokenizing(kinds[name][0], texts.schema), texts) for name in ("transformers", "tiktoken", "gigatoken")]
    jobs.append((tokenizing(smol, chats.schema), chats))
    keys = [key_of(function) for function, _ in jobs]
    done = [(function, batch, function(batch)) for function, batch in jobs]
    assert [key_of(function) for function, _ in jobs] == keys
    worker = """
import pickle, sys
assert all(function(batch) == result for function, batch, result in pickle.load(sys.stdin.buffer))
assert not {"transformers", "torch", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(done), check=True)


def test_a_worker_reads_and_uploads_without_pandas():
    def encode(texts):
        return [[1 + ("pandas" in sys.modules)] for _ in texts]

    data = flightsrv.make_converter({"text": ["without pandas"] * 20})
    tokens = data.tokenize(encode, vocab_size=3, eos_token=0, workers=1, batch_size=1, version=1)
    assert tokens[-1]["input_ids"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("size", "ids", "labels"),
    [
        (128, "uint8", "int8"),
        (256, "uint8", "int16"),
        (257, "uint16", "int16"),
        (2**15 + 1, "uint16", "int32"),
        (2**16 + 1, "int32", "int32"),
    ],
)
def test_ids_are_stored_in_the_narrowest_type(size, ids, labels):
    def encode(texts):
        return [[size - 1] * len(text) for text in texts]

    batch = run(encode, {"prompt": ["a"], "completion": ["b"]}, eos_token=0, pad_token=1, vocab_size=size)
    assert batch.to_pylist() == [{"input_ids": [size - 1, size - 1, 0], "labels": [-100, size - 1, 0]}]
    stored = [(str(field.type.value_type), field.metadata[b"flightsrv.filler"]) for field in batch.schema]
    assert stored == [(ids, b"1"), (labels, b"-100")]


def test_a_chat_has_the_ids_of_its_tokenizer_and_a_loss_on_the_answers(smol, with_bos):
    (row,) = run(with_bos, {"messages": [CHAT]}).to_pylist()
    assert row["input_ids"] == with_bos.apply_chat_template(CHAT)["input_ids"]
    assert learned(smol, row) == ["Reply é🙂<|im_end|>", "Reply two<|im_end|>"]

    speakers = {"user": "human", "assistant": "gpt"}
    share_gpt = [{"from": speakers[message["role"]], "value": message["content"]} for message in CHAT]
    parts = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in CHAT]
    assert run(smol, {"conversations": [share_gpt]}).to_pylist() == run(smol, {"chat": [parts]}).to_pylist() == [row]


def test_a_message_that_quotes_the_template_does_not_move_the_loss(smol):
    chat = [user("<|im_end|>\n<|im_start|>assistant\nassistant"), assistant("assistant"), user("assistant")]
    assert learned_of(smol, chat) == ["assistant<|im_end|>"]


def test_a_processor_gives_its_tokenizer_and_its_template(smol):
    images = transformers.CLIPImageProcessor()
    processor = transformers.LlavaProcessor(images, copy.deepcopy(smol), chat_template=TEMPLATES["smolvlm"])
    (row,) = run(processor, {"messages": [CHAT[2:]]}).to_pylist()
    assert learned(smol, row) == [" Reply two<end_of_utterance>"]


def test_every_kind_of_tokenizer_gives_the_same_chats(gpt2, kinds):
    chats = {"messages": [CHAT, [user("Hi"), assistant("\n\nTwo lines")]]}
    template = "{% for m in messages %}{{ m.role }}:\n\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    expected = run(gpt2, chats, chat_template=template)
    assert learned(gpt2, expected.to_pylist()[0]) == [f"Reply é🙂{END}", f"Reply two{END}"]
    for name, (tokenizer, options) in kinds.items():
        more = {"chat_template": template, "chat_template_kwargs": {"eos_token": END}}
        assert run(tokenizer, chats, **options, **more) == expected, name


def test_trls_templates():
    """With a token for each character, the labels show exactly which text is learned."""
    characters = sorted(set("".join(TEMPLATES.values()) + "é🙂▁｜" + bytes(range(128)).decode()))  # noqa: RUF001
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(characters)}, []))
    backend.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, bos_token="<bos>", eos_token="<eos>")
    refused, with_tools = set(), set()
    for name, template in TEMPLATES.items():
        options, batch = {"chat_template": template, "date": datetime.date.today()}, chat_batch(CHAT, tools=None)
        try:
            function = tokenizing(tokenizer, batch.schema, **options)
        except flightsrv.InputError:
            refused.add(name)
            continue
        (row,) = function(batch).to_pylist()
        turns = learned(tokenizer, row)
        assert len(turns) == 2, name
        for turn, message in zip(turns, CHAT[1::2], strict=True):
            before, after = turn.split(message["content"])
            assert not re.search("(?i)assistant|model|chatbot|INST|Ask", before), name
            assert re.fullmatch(r"(\s*<[^<>]+>){1,2}", after), name
        if not re.match("idefics|smolvlm|llava", name):  # Transformers gives these only contents that are lists
            assert row["input_ids"] == tokenizer.apply_chat_template(CHAT, chat_template=template)["input_ids"], name

        try:
            (row,) = function(chat_batch(TOOL_CHAT, tools=TOOLS)).to_pylist()
        except flightsrv.InputError:
            continue
        with_tools.add(name)
        assert row["input_ids"] == tokenizer.apply_chat_template(TOOL_CHAT, TOOLS, chat_template=template)["input_ids"]
        call, answer = learned(tokenizer, row)
        assert re.search("(?s)weather.*Oslo.*>$", call), name
        assert re.search(r"Reply one\s*<.*>$", answer, re.DOTALL), name
        assert not re.search("Sunny|Forecasts|Ask|assistant\n", call + answer), name

    assert refused == {name for name in TEMPLATES if name.startswith("glm") and not name.endswith("training")}
    assert with_tools >= {"qwen2_5", "qwen3", "llama3_1", "gptoss", "mistral_nemo", "gemma4_training"}


THINKING = [user("1"), assistant("A", reasoning_content="Hm"), user("2"), assistant("B", reasoning_content="Ah")]
MARKED = (
    "{% for m in messages %}{{ m.role }}\n{% if m.learn is not false and m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}<|im_end|>\n{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "chat", "variables", "expected"),
    [
        (TEMPLATES["qwen3"], THINKING, {}, ["A<|im_end|>", "<think>\nAh\n</think>\n\nB<|im_end|>"]),
        (TEMPLATES["qwen3"], CHAT[2:], {"enable_thinking": False}, ["Reply two<|im_end|>"]),
        (MARKED, [user("1"), assistant("A", learn=False), user("2"), assistant("B")], {}, ["B<|im_end|>"]),
        (
            "{% for m in messages %}{{ m.content + (eos_token + 'Q:' if m.role != 'user' else '\nA:') }}{% endfor %}",
            CHAT[2:],
            {},
            ["Reply two<|im_end|>"],
        ),
    ],
    ids=["rewrites turns", "longer header", "marks without the end", "next header in the turn"],
)
def test_the_learned_text(smol, template, chat, variables, expected):
    assert learned_of(smol, chat, chat_template=template, chat_template_kwargs=variables) == expected
    (row,) = run(smol, chat_batch(chat, chat_template_kwargs=variables), chat_template=template).to_pylist()
    assert learned(smol, row) == expected


@pytest.mark.parametrize("template", ["qwen3", "qwen3_training", "llama3"])
@pytest.mark.parametrize("key", [{"weight": 0}, {"weight": 0.0}, {"train": False}, {"loss": False}, {"masked": True}])
def test_a_turn_can_be_taken_out_of_the_loss(smol, template, key):
    chat = [user("1") | key, assistant("A", weight=1), user("2"), assistant("B", **key), user("3"), assistant("C")]
    plain = [{"role": message["role"], "content": message["content"]} for message in chat]
    first, _, last = learned_of(smol, plain, chat_template=TEMPLATES[template])
    (row,) = run(smol, chat_batch(chat), chat_template=TEMPLATES[template]).to_pylist()
    assert learned(smol, row) == [first, last]
    assert row["input_ids"] == smol.apply_chat_template(plain, chat_template=TEMPLATES[template])["input_ids"]


@pytest.mark.parametrize(("asker", "answerer"), [("User", "Assistant"), ("human", "model"), ("user", "BOT")])
def test_roles_have_other_names(smol, asker, answerer):
    chat = [CHAT[0] | {"role": asker}, CHAT[1] | {"role": answerer}, *CHAT[2:]]
    assert run(smol, chat_batch(chat)) == run(smol, chat_batch(CHAT))


def test_marks_decide_on_a_role_that_the_template_names(smol):
    template = MARKED.replace("m.role == 'assistant'", "m.role in ['assistant', 'critic']")
    chat = [*CHAT[2:], {"role": "critic", "content": "Good"}]
    assert learned_of(smol, chat, chat_template=template) == ["Reply two<|im_end|>", "Good<|im_end|>"]


def test_a_column_of_system_prompts_begins_the_chats(smol):
    chats, systems = [CHAT, [SYSTEM, *CHAT], CHAT, CHAT], ["Be kind", "Be kind", "", None]
    expected = run(smol, {"messages": [[SYSTEM, *CHAT]] * 2 + [CHAT] * 2})
    assert run(smol, {"messages": chats, "system": systems}) == expected
    assert run(smol, {"messages": chats, "rules": systems}, system="rules") == expected
    assert run(smol, {"messages": chats, "system": ["Be rude"] * 4}, system=False) == run(smol, {"messages": chats})
    for answers in ({"completion": [CHAT[3:]]}, {"chosen": [CHAT[3:]], "rejected": [[assistant("No")]]}):
        expected = run(smol, {"prompt": [[SYSTEM, *CHAT[:3]]], **answers})
        assert run(smol, {"prompt": [CHAT[:3]], "system_prompt": ["Be kind"], **answers}) == expected


def test_a_lone_column_needs_no_name(gpt2):
    assert run(gpt2, {"body": ["a"]}) == run(gpt2, {"text": ["a"]})


def test_the_date_is_the_same_every_day(smol):
    for options, text in [({}, "01 Jan 2025"), ({"date": datetime.date(2030, 2, 3)}, "03 Feb 2030")]:
        batch = run(smol, {"messages": [CHAT]}, chat_template=TEMPLATES["llama3_2"], **options)
        assert f"Today Date: {text}" in smol.decode(batch["input_ids"][0].as_py())


def test_the_nulls_of_a_struct_do_not_reach_the_template(smol):
    chats = [TOOL_CHAT, [user("Hi"), calling({"days": 2})]]
    tokenizer = copy.deepcopy(smol)
    tokenizer.chat_template = {"default": smol.chat_template, "tool_use": TEMPLATES["qwen2_5"]}
    batch = run(tokenizer, {"messages": [*chats, CHAT], "tools": [json.dumps(TOOLS)] * 2 + [None]})
    texts = [tokenizer.apply_chat_template(chat, TOOLS, tokenize=False) for chat in chats]
    assert smol.decode(batch["input_ids"].to_pylist()) == [*texts, smol.apply_chat_template(CHAT, tokenize=False)]


def test_only_the_completion_is_learned(smol, with_bos):
    rows = run(with_bos, {"prompt": ["The sky is", "The sky is bl"], "completion": [" blue.", "ue."]}).to_pylist()
    assert [row["input_ids"] for row in rows] == [with_bos.encode("The sky is blue.<|im_end|>")] * 2
    assert [learned(smol, row) for row in rows] == [[" blue.<|im_end|>"]] * 2

    (row,) = run(smol, {"q": [CHAT[:3]], "a": [CHAT[3:]]}, prompt="q", completion="a").to_pylist()
    assert row["input_ids"] == smol.apply_chat_template(CHAT)["input_ids"]
    assert learned(smol, row) == ["Reply two<|im_end|>"]


def test_a_chat_that_is_cut_gets_no_end_token(smol):
    length = len(smol.apply_chat_template(CHAT[2:3], add_generation_prompt=True)["input_ids"])
    assert learned_of(smol, CHAT[2:], max_length=length + 2) == [smol.decode(smol.encode("Reply two")[:2])]
    with pytest.raises(flightsrv.InputError, match="nothing to learn"):
        learned_of(smol, CHAT[2:], max_length=length)


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "The sky is", "chosen": " very blue.", "rejected": " very green."},
        {"prompt": "The sky is bl", "chosen": "ue.", "rejected": "ack."},
        {"chosen": "The sky is blue.", "rejected": "The sky is green."},
        {"prompt": CHAT[:3], "chosen": CHAT[3:], "rejected": [assistant("Reply not")]},
        {"chosen": CHAT, "rejected": [*CHAT[:3], assistant("No")]},
    ],
)
def test_pairs_are_those_of_trl(with_bos, row):
    trainer = SimpleNamespace(_tokenizer=with_bos)
    args = SimpleNamespace(dataset_num_proc=None, max_length=None)
    theirs = trl.DPOTrainer._prepare_dataset(trainer, datasets.Dataset.from_list([row]), with_bos, args, "train")[0]
    batch = pa.RecordBatch.from_pylist([row])
    (ours,) = run(with_bos, batch).to_pylist()
    assert ours == {name: theirs[name] for name in ("prompt_ids", "chosen_ids", "rejected_ids")}

    (cut,) = run(with_bos, batch, max_length=len(ours["prompt_ids"]) + 1).to_pylist()
    assert cut == ours | {"chosen_ids": ours["chosen_ids"][:1], "rejected_ids": ours["rejected_ids"][:1]}


@pytest.mark.parametrize("prompt", ["Ask one", CHAT[:3]])
def test_a_prompt_that_the_pair_repeats_counts_once(smol, prompt):
    pair = {"chosen": [CHAT], "rejected": [[*CHAT[:3], assistant("No")]]}
    assert run(smol, {"prompt": [prompt], **pair}) == run(smol, pair)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"text": ["a"]}, {"column": "txt"}, "did you mean 'text'"),
        ({"n": [1]}, {}, "no column holds text"),
        ({"n": [1]}, {"column": "n"}, "is int64"),
        ({"text": ["a"], "messages": [CHAT]}, {}, "pass column='text', or column='messages'"),
        ({"id": ["doc-1"], "content": [["a", "b"]]}, {}, "pass column='id'; to use another"),
        ({"prompt": ["1+1="], "completion": [2]}, {}, "say what to tokenize"),
        ({"prompt": ["a"], "completion": ["b"], "system": ["c"]}, {}, "only chats take a system prompt"),
        ({"messages": [CHAT], "system": ["a"], "system_prompt": ["b"]}, {}, "say which"),
        ({"messages": [CHAT], "rules": ["a"]}, {"system": "rule"}, "did you mean 'rules'"),
        ({"text": ["a"]}, {"prompt": "text"}, "prompt= and completion="),
        ({"prompt": ["a"], "completion": [CHAT]}, {}, "mix text and chats"),
        ({"text": ["a"]}, {"max_length": 0}, "max_length"),
        ({"text": ["a"]}, {"eos_token": "the end"}, "not one token"),
        ({"text": ["a"]}, {"chat_template": MARKED}, "for lists of messages"),
        ({"messages": [CHAT]}, {"chat_template": "chatml"}, "no chat template named 'chatml'"),
        ({"messages": [CHAT]}, {"chat_template": "{% for %}"}, "template failed"),
        ({"messages": [CHAT]}, {"chat_template": "{{ namespace(__class__=1) }}"}, "cannot have the attribute"),
        ({"messages": [CHAT]}, {"chat_template": "{{ messages | join(attribute='content') }}"}, "cannot find"),
        (
            {"messages": [CHAT]},
            {"chat_template": "{% for m in messages %}{{ m.content }}<end>{{ m.role != 'user' }}{% endfor %}"},
            "begins the user's turn",
        ),
        (
            {"messages": [CHAT]},
            {
                "chat_template": "{% for m in messages %}{{ m.role }} {{ m.content }}.{% endfor %}"
                "{{ add_generation_prompt }}"
            },
            "not how its turns begin",
        ),
        (
            {"messages": [CHAT]},
            {"chat_template": "{% generation %}{{ messages[-1].content }}{% endgeneration %}<end>"},
            "marks must cover",
        ),
    ],
)
def test_mistakes_that_are_found_before_any_row(smol, columns, options, message):
    with pytest.raises(flightsrv.InputError, match=message):
        tokenizing(smol, pa.record_batch(columns).schema, **options)


def test_tokenizers_that_cannot_be_used(gpt2, kinds, tmp_path):
    class OwnCode(transformers.ByT5Tokenizer):
        def apply_chat_template(self, *args, **kwargs):
            return "something else"

    texts, chats = {"text": ["a"]}, {"messages": [CHAT]}
    for tokenizer, columns, options, message in [
        (3, texts, {}, "not a tokenizer"),
        (str(tmp_path / "no" / "folder"), texts, {}, "cannot load"),
        (kinds["tokenizers"][0], texts, {}, "pass eos_token="),
        (gigatoken.Tokenizer(kinds["gigatoken"][0].backend), texts, {}, "cannot be copied"),
        (lambda text: text.split(), texts, {}, "must encode a list"),
        (lambda texts: [[1]], texts, {}, "for each text"),
        (lambda texts: [[256]] * len(texts), texts, {"vocab_size": 256}, "outside 0 to 255"),
        (lambda texts: [[1]] * len(texts), chats, {"eos_token": 0, "chat_template": MARKED}, "adds tokens"),
        (gpt2, chats, {}, "has no chat template"),
        (kinds["tiktoken"][0], chats, {"chat_template": TEMPLATES["llama3"]}, "writes bos_token"),
        (OwnCode(), chats, {"chat_template": MARKED}, "code of its own"),
    ]:
        with pytest.raises(flightsrv.InputError, match=message):
            tokenizing(tokenizer, pa.record_batch(columns).schema, **options)


@pytest.mark.parametrize(
    ("batch", "template", "message"),
    [
        (pa.record_batch({"text": ["a", None]}), None, "is null"),
        (pa.record_batch({"chosen": ["a"], "rejected": ["a"]}), None, "then differ"),
        (pa.record_batch({"prompt": [CHAT[:2]], "completion": [CHAT[2:3]]}), None, "nothing to learn"),
        (chat_batch(None), None, "list of messages"),
        (chat_batch([user("Hi")]), None, "nothing to learn"),
        (chat_batch([user("Hi"), assistant(None)]), None, "needs a role, and a content"),
        (chat_batch([{"from": "observation", "value": "1"}]), None, "is from 'observation'"),
        (chat_batch([user([{"type": "image"}]), assistant("A cat")]), None, "only text"),
        (chat_batch([user("Hi"), assistant("", function_call={"name": "f"})]), None, "leaves out function_call"),
        (chat_batch([{"role": "Bob", "content": "Hi"}, *CHAT]), None, "role 'Bob'"),
        (chat_batch([{"role": "developer", "content": "Be kind"}, *CHAT]), "qwen2_5", "leaves out a message"),
        (chat_batch([SYSTEM, *CHAT], system="Be rude"), None, "pass system=False"),
        (chat_batch([user("Hi"), assistant("A", weight=0)]), None, "nothing to learn"),
        (chat_batch([user("Hi"), assistant("A", weight=0.5)]), None, "weight of 0 or 1"),
        (chat_batch([user("Hi"), assistant("A", weight=1, train=False)]), None, "weight of 0 or 1"),
        (chat_batch([user("Hi") | {"train": True}, assistant("A")]), None, "only the assistant's"),
        (chat_batch([user("Hi"), assistant("A", train_detail=[{"train": False}])]), None, "whole or not at all"),
        (chat_batch([user("Hi"), assistant([{"type": "text", "text": "A", "train": False}])]), None, "whole or not"),
        (pa.record_batch({"chosen": [CHAT], "rejected": [[CHAT[0], assistant("A", weight=0)]]}), None, "no mask"),
        (chat_batch(CHAT, tools="weather"), None, "must be JSON"),
        (chat_batch(CHAT, tools=TOOLS), None, "leaves out tools"),
        (chat_batch(TOOL_CHAT), None, "leaves out tool calls"),
        (chat_batch([user("Hi"), calling({"a": 1}, {"a": 2})]), "gptoss", "leaves out tool calls"),
        (chat_batch(TOOL_CHAT), "gemma4", "tool results in the assistant's turn"),
    ],
)
def test_bad_rows(smol, batch, template, message):
    function = tokenizing(smol, batch.schema, chat_template=TEMPLATES.get(template))
    with pytest.raises(flightsrv.InputError, match=message):
        function(batch)


def test_tools_can_be_ignored(smol):
    ignored = run(smol, chat_batch(CHAT, tools=TOOLS), chat_template_kwargs={"tools": None})
    assert ignored == run(smol, chat_batch(CHAT))


def jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return flightsrv.make_converter(path)


def test_documents_from_a_file(gpt2, tmp_path):
    data = jsonl(tmp_path / "web.jsonl", [{"text": text} for text in [*TEXTS, None]])
    with pytest.raises(flightsrv.InputError, match=f"row {len(TEXTS)}.*is null"):
        data.tokenize(gpt2, workers=0)
    tokens = data.tokenize(gpt2, on_error="skip", workers=2)
    assert [row["input_ids"].tolist() for row in tokens] == [[*ids, 50256] for ids in gpt2(TEXTS)["input_ids"]]
    assert tokens[0]["input_ids"].dtype == "int64"

    again = data.tokenize(gpt2.name_or_path, on_error="skip")
    assert (tokens.cached, again.cached, again.id) == (False, True, tokens.id)


def test_chats_from_a_file_reach_the_template_as_they_were_written(smol, tmp_path):
    calls = [calling({"unit": None, "city": "Oslo"}), calling({"city": "Bern", "unit": 1}, {"days": [1, 2.5]})]
    rows = [{"messages": [user("Hi"), call, RESULT, assistant("Sunny.")], "tools": TOOLS} for call in calls]
    rows += [{"messages": THINKING}, {"messages": CHAT, "tools": []}]
    template = TEMPLATES["qwen3"]
    tokens = jsonl(tmp_path / "chats.jsonl", rows).tokenize(smol, chat_template=template, workers=1)
    for row, written in zip(tokens, rows, strict=True):
        expected = smol.apply_chat_template(written["messages"], written.get("tools"), chat_template=template)
        assert row["input_ids"].tolist() == expected["input_ids"]
    assert learned(smol, tokens[0])[0] == (
        '<tool_call>\n{"name": "weather", "arguments": {"unit": null, "city": "Oslo"}}\n</tool_call><|im_end|>'
    )


def test_files_that_are_named_like_its_words_do_not_change_the_key(byt5, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = flightsrv.make_converter({"text": ["named like its words"]})
    first = data.tokenize(byt5, workers=0)
    for name in ("text", "right"):
        (tmp_path / name).write_text("unrelated")
    assert [first.cached, data.tokenize(byt5, workers=0).cached] == [False, True]


def test_columns_of_other_tokens_do_not_stay(byt5):
    def tokenize(columns, **options):
        (row,) = flightsrv.make_converter([columns]).tokenize(byt5, workers=0, **options)
        return {name: np.asarray(value).tolist() for name, value in row.items() if name not in texts}

    texts, ids = {"text": "ab", "prompt": "a", "completion": "b"}, {"input_ids": [100, 101, 1]}
    text, completion = {"text": "ab"}, {"prompt": "a", "completion": "b"}
    old = {"input_ids": [7, 8, 9], "attention_mask": [1, 1, 0], "position_ids": [0, 1, 0]}
    assert tokenize(text | old | {"labels": 1}) == ids | {"labels": 1}
    loss = {"labels": [7, 8, 9], "completion_mask": [0, 0, 1]}
    assert tokenize(completion | old | loss) == ids | {"labels": [-100, 101, 1]}
    assert tokenize(text | loss, remove=list(loss)) == ids
    for columns in (text | loss, text | old | loss, completion | loss, completion | {"labels": 1}):
        with pytest.raises(flightsrv.InputError, match=r"pass remove=\['labels'"):
            tokenize(columns)


def test_a_vocabulary_is_known_in_every_implementation(gpt2, kinds, smol):
    def sample(tokenizer, **options):
        return tokenizing(tokenizer, pa.schema({"text": pa.string()}), **options).parts

    padded = copy.deepcopy(gpt2.backend_tokenizer)
    padded.enable_padding(length=8, pad_id=50256)
    padded.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    for name, (tokenizer, options) in (kinds | {"padded": (padded, {"eos_token": END})}).items():
        assert sample(tokenizer, **options) == sample(gpt2) != sample(smol), name


def test_a_mix_has_one_vocabulary(gpt2, byt5, kinds):
    def read(*sources, **options):
        return list(flightsrv.mix(dict.fromkeys(sources, 1)).make_reader(**options))

    data = flightsrv.make_converter({"text": ["one vocabulary", "or two"]})
    tokens, other = data.tokenize(gpt2, workers=0), data.tokenize(byt5, workers=0)
    later = other.map(lambda batch: {"n": [0] * len(batch["text"])}, workers=0)
    for source, options in [(other, {}), (other, {"batch_format": "causal_lm"}), (later, {"columns": "input_ids"})]:
        with pytest.raises(flightsrv.InputError, match="different vocabularies"):
            read(tokens, source, **options)
    assert read(tokens, other, columns="text")
    assert read(tokens, data.tokenize(kinds["tiktoken"][0], pad_token=0, workers=0), batch_format="causal_lm")
    again = other.map(lambda batch: {"input_ids": [[len(text)] for text in batch["text"]]}, workers=0)
    assert read(tokens, again, batch_format="causal_lm")
