# Four kinds of group share each GPU's four ports, so no single topology suits them all.
job:
  model: mixtral-8x7b
  parallel: {tensor: 2, context: 2, pipeline: 4, data: 32, expert: 8}
gpus: {count: 512}
scale_up: {size: 32, ports: 4, bandwidth: 800 Gb/s, switch: silicon-photonic}
scale_out: {pod: 64, uplinks: 32, bandwidth: 400 Gb/s, switch: mems}
