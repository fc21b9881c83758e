"""An encoder is the same when it is saved, loaded, cached or exported, or else that is an error."""

import json
import shutil

import numpy as np
import pytest
import quick
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer

from pyro_corrbm import Encoder, FineTune, load
from pyro_corrbm._features import graphs, pretrained, runtimes
from pyro_corrbm._features.revisions import former_revisions

pytestmark = pytest.mark.filterwarnings("ignore:.*were truncated", "ignore:No epoch of fine-tuning")
TEXTS, LABELS = ["THE CELL", "THE FUEL", "A CELL", "A FUEL OF THE CORE"], ["a", "b", "a", "b"]
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def change(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def on_torch(folder, **options):
    return Encoder(folder, **{"precision": "float32", "runtime": "torch", **options})


def forget():
    pretrained._load.cache_clear()
    runtimes._converted.cache_clear()


@pytest.fixture
def source(tiny_encoder, tmp_path, monkeypatch):
    """A sentence model's folder, for a process with no graphs."""
    monkeypatch.setenv("CORRBM_GRAPHS", str(tmp_path / "graphs"))
    SentenceTransformer(tiny_encoder, device="cpu").save(str(tmp_path / "source"), create_model_card=False)
    return tmp_path / "source"


@pytest.fixture
def cased(source):
    """Only sentence-transformers turns its texts into lower case."""
    change(source / "tokenizer_config.json", do_lower_case=False)
    change(source / "sentence_bert_config.json", do_lower_case=True)
    return source


def misread(patch):
    """The same files now give another pooling, as after a change in a library."""
    read = pretrained._read

    def otherwise(*args):
        model = read(*args)
        model[1] = type(model[1])(32, pooling_mode="max")
        return model

    patch.setattr(pretrained, "_read", otherwise)
    forget()


def saved_in_format_5(folder, path, monkeypatch, **record):
    with monkeypatch.context() as patch:
        patch.setattr(Encoder._load, "__defaults__", (False, True, None))
        old = quick.dirichlet(encoder=on_torch(folder), words=False, layers=False).fit(TEXTS, LABELS)
    old.save(path)
    record = json.loads((path / "model.json").read_text())["encoder"] | record
    del record["lenient"], record["probes"]
    record["format_1"] = record.pop("bare")
    change(path / "model.json", format_version=5, encoder=record)
    return old


def test_loading_notices_other_vectors(source, tmp_path, monkeypatch):
    quick.dirichlet(encoder=on_torch(source)).fit(TEXTS, LABELS).save(tmp_path / "model")
    misread(monkeypatch)
    with pytest.raises(ValueError, match="other vectors than when the model was saved"):
        load(tmp_path / "model")


def test_fewer_digits_do_not_set_the_check_off(source, tmp_path):
    original = quick.dirichlet(encoder=Encoder(source, precision="int8")).fit(TEXTS, LABELS)
    original.save(tmp_path / "model")
    torch.set_float32_matmul_precision("medium")
    try:
        forget()
        assert load(tmp_path / "model", precision="bfloat16", runtime="torch").score(TEXTS, LABELS) == 1
    finally:
        torch.set_float32_matmul_precision("highest")
        forget()


@pytest.mark.parametrize("finetune", [False, FineTune(epochs=1)])
def test_a_copy_keeps_do_lower_case(cased, tmp_path, finetune):
    original = quick.dirichlet(encoder=on_torch(cased), words=False, finetune=finetune)
    original.fit(TEXTS * 3, LABELS * 3).save(tmp_path / "model", with_encoder=True)
    expected = original.predict_proba([text.lower() for text in TEXTS])
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(TEXTS), expected, atol=1e-6)


def test_a_copy_that_reads_back_otherwise_is_not_saved(cased, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "_set_up_for_texts", lambda *_: None)  # so do_lower_case is lost
    original = quick.dirichlet(encoder=on_torch(cased)).fit(TEXTS, LABELS)
    with pytest.raises(OSError, match="other vectors when it is read back"):
        original.save(tmp_path / "model", with_encoder=True)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_another_networks_graph_and_embeddings_are_not_reused(source, tmp_path, monkeypatch, precision):
    encoder = Encoder(source, precision=precision, runtime="onnxruntime", cache=tmp_path / "cache")
    with monkeypatch.context() as patch:
        misread(patch)
        wrong = encoder.encode(TEXTS)
    forget()
    expected = SentenceTransformer(str(source), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(encoder.encode(TEXTS), expected, atol=0.03)
    assert np.abs(wrong - expected).max() > 0.5


def test_an_export_with_another_encoders_graph_is_refused(source, tmp_path, monkeypatch):
    classifier = quick.dirichlet(encoder=on_torch(source), words=False).fit(TEXTS, LABELS)
    misread(monkeypatch)
    wrong = graphs.encoder_graph(on_torch(source)._load().network)
    monkeypatch.setattr(graphs, "encoder_graph", lambda network: wrong)
    with pytest.raises(ValueError, match="other vectors than the classifier does"):
        classifier.export(tmp_path / "export")


def test_a_linked_subfolder_counts_and_an_older_model_still_opens(source, tmp_path, monkeypatch):
    (source / "1_Pooling").symlink_to((source / "1_Pooling").rename(tmp_path / "pooling"))
    (source / "loop").symlink_to(source)
    old = saved_in_format_5(source, tmp_path / "old", monkeypatch, revision=next(former_revisions(source)))
    np.testing.assert_array_equal(load(tmp_path / "old").predict_proba(TEXTS), old.predict_proba(TEXTS))
    old.save(tmp_path / "new")
    change(tmp_path / "pooling" / "config.json", pooling_mode="max")
    with pytest.raises(ValueError, match="has changed"):
        load(tmp_path / "new")


@pytest.mark.parametrize("renamed", ["", "encoder.layer.0.output.dense.weight", "pooler"])
def test_weights_under_other_names_are_refused_if_they_matter(source, tmp_path, monkeypatch, renamed):
    expected, weights = on_torch(source).encode(TEXTS), load_file(source / "model.safetensors")
    others = {f"{key}_" if key.startswith(renamed) else key: value.clone() for key, value in weights.items()}
    (source / "model.safetensors").unlink()
    save_file(others, source / "model.safetensors", {"format": "pt"})
    if renamed == "pooler":
        return np.testing.assert_array_equal(on_torch(source).encode(TEXTS), expected)
    with pytest.raises(OSError, match="lacks weights, which would be random"):
        on_torch(source).encode(TEXTS)
    old = saved_in_format_5(source, tmp_path / "old", monkeypatch)
    forget()
    np.testing.assert_array_equal(load(tmp_path / "old").predict_proba(TEXTS), old.predict_proba(TEXTS))


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("tokenizer_config.json", {"padding_side": "left"}),
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {"padding_side": "left"}}}),
    ],
)
def test_left_padding_does_not_tie_a_text_to_its_batch(source, file, setting):
    change(source / file, **setting)
    alone = SentenceTransformer(str(source), device="cpu").encode(TEXTS, batch_size=1)
    np.testing.assert_allclose(on_torch(source).encode(TEXTS), alone, atol=1e-5)


def test_the_length_in_processing_kwargs_is_the_limit(source, tmp_path, monkeypatch):
    long, expected = ["the " * 20 + "cell", "the " * 20 + "fuel"], on_torch(source, max_length=12)
    expected = expected.encode(long)
    change(source / "sentence_bert_config.json", processing_kwargs={"text": {"max_length": 12}})
    np.testing.assert_array_equal(on_torch(source).encode(long), expected)
    saved_in_format_5(source, tmp_path / "old", monkeypatch)
    np.testing.assert_allclose(*load(tmp_path / "old").predict_proba(long), atol=1e-6)  # it missed the ends


def with_model(tiny_encoder, folder, kind, **config):
    """Another architecture behind the same tokenizer, which states no limit."""
    shutil.copytree(tiny_encoder, folder)
    change(folder / "tokenizer_config.json", model_max_length=10**30)
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    config = getattr(transformers, f"{kind}Config")(vocab_size=size, pad_token_id=0, **config)
    model = getattr(transformers, f"{kind}Model")(config)
    (model.encoder if config.is_encoder_decoder else model).save_pretrained(folder)
    return folder


def test_robertas_limit_leaves_room_for_its_first_position(tiny_encoder, tmp_path, monkeypatch):
    folder = with_model(tiny_encoder, tmp_path / "roberta", "Roberta", max_position_embeddings=20, **SMALL)
    model = SentenceTransformer(str(folder), device="cpu")
    model.max_seq_length = 19
    found = on_torch(folder, long_texts="truncate").encode(["the cell " * 30])
    np.testing.assert_allclose(found, model.encode(["the cell " * 30]), atol=1e-5)
    old = saved_in_format_5(folder, tmp_path / "old", monkeypatch, max_length=20)
    np.testing.assert_array_equal(load(tmp_path / "old").predict_proba(TEXTS), old.predict_proba(TEXTS))


def test_bfloat16_runs_an_encoder_with_float_buffers(tiny_encoder, tmp_path):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    folder = with_model(tiny_encoder, tmp_path / "m2m", "M2M100", d_model=8, **sizes)
    found = on_torch(folder, precision="bfloat16").encode(TEXTS)
    np.testing.assert_allclose(found, on_torch(folder).encode(TEXTS), atol=0.05)


def test_a_text_that_names_a_picture_is_a_text(tmp_path, monkeypatch):
    from PIL import Image

    letters = [f"{letter}{end}" for letter in "abcdefghijklmnopqrstuvwxyz." for end in ("", "</w>")]
    vocabulary = {token: i for i, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77)
    pictures = transformers.CLIPImageProcessorPil(size={"shortest_edge": 8}, crop_size=8)
    transformers.CLIPProcessor(pictures, tokenizer).save_pretrained(tmp_path / "clip")
    config = transformers.CLIPConfig(
        text_config={"vocab_size": len(vocabulary), "bos_token_id": 0, "eos_token_id": 1, **SMALL},
        vision_config={"image_size": 8, "patch_size": 4, **SMALL},
    )
    transformers.CLIPModel(config).save_pretrained(tmp_path / "clip")
    monkeypatch.chdir(tmp_path)
    expected = SentenceTransformer("clip", device="cpu").encode(["pic.png"])
    Image.new("RGB", (8, 8)).save("pic.png")
    np.testing.assert_allclose(on_torch("clip").encode(["pic.png"]), expected, atol=1e-5)
