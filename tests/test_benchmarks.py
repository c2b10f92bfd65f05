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
        "job = n.Job(2, n.Network(width=1, size=8))\n"
        "assert 0 < n.infer('maskpad, plain lax', job)()[0] < 1\n"
        "assert n.train('PyTorch eager', job)() > 0"
    )
