from tests import support


def test_the_timed_steps_need_only_jax_flax_optax_and_pytorch():
    absent = [
        "cv2",
        "jaxtyping",
        "PIL",
        "grain",
        "tensorflow_datasets",
        "ml_collections",
        "tabulate",
    ]
    support.python(
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "import benchmarks.__main__, benchmarks.networks as n, maskpad_jax.training.step\n"
        "assert 0 < n.infer('maskpad, plain lax', 1, 8, 1)()[0] < 1\n"
        "assert n.train('PyTorch eager', 1, 8, 2)() > 0"
    )
