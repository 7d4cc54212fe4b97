"""Writes the ops of linalg that tests need many of."""


def generic(loops, maps, ins, outs, body):
    """Loops from k on are reductions. `maps` are parted by `;`."""
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps.split(";"))
    kinds = ", ".join('"reduction"' if loop >= "k" else '"parallel"' for loop in loops)
    types = outs.replace("%", "$").removesuffix("$") if ":" not in outs else outs.split(":")[1]
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      {f"ins({ins})" if ins else ""} outs({outs}) {{ {body} }} -> ({types})"""
