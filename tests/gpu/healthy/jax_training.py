"""Training, loops and library calls in JAX, which runs much of them as CUDA graphs that it updates.

Every value is a small whole number, so the results are exact whichever kernels autotuning picks.
"""

import jax
import jax.numpy as jnp

jax.config.update("jax_default_matmul_precision", "highest")


def small_numbers(seed, *shape):
    return jax.random.randint(jax.random.key(seed), shape, -1, 2).astype(jnp.float32)


def loss_of(weights, inputs):
    first, second = weights
    return (jax.nn.relu(inputs @ first) @ second).sum()


@jax.jit
def step(weights, inputs):
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs)
    return [jnp.clip(w - jnp.sign(g), -1, 1) for w, g in zip(weights, gradients)], loss


weights = [small_numbers(seed, 64, 64) for seed in range(2)]
batches = small_numbers(2, 6, 32, 64)
print(jax.lax.scan(step, weights, batches)[1].astype(int).tolist())
for batch in batches:
    weights, loss = step(weights, batch)
    print(int(loss))

print(int(jax.lax.while_loop(lambda x: x.sum() < 1e5, lambda x: 2 * x + 1, jnp.ones(64)).sum()))
print(int(jnp.argsort(batches.ravel(), stable=True)[1000]))
print(int(jnp.abs(jnp.fft.ifft(jnp.fft.fft(batches)).real.round()).sum()))
