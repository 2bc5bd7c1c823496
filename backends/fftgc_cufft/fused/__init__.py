"""The kernels of fused passes: how each is laid out on the chip, and its source. All of it is pure.

A kernel keeps a *tile* in shared memory: some *lines*, each with all the points of the pass's legs. The
length of a leg is a product of small radices, so a point's index is a number whose *digits* have those
radices. A *stage* transforms one digit in registers, and puts the results where it found its inputs. The
first stage reads the arrays themselves and the last writes to them, so the digits' reversed order costs
nothing.

Read the files in this order:

============  ========================================================================================
``task``      what matters about a pass: its legs, and how its arrays lie
``rader``     a digit whose radix is a large prime
``geometry``  the ways to lay that out: radices, lines in a tile, threads and cluster
``stages``    for one geometry, what each thread does in each stage
``cost``      the expected time of a geometry, and the choice among them
``banks``     where the digits lie in shared memory
``maps``      the source of the load and the store
``core``      the source of the stages
``kernel``    the whole source, and the arguments of a launch
``slabs``     for several passes in one launch: their slabs, their geometries and the expected time
``pipeline``  the source of such a launch
============  ========================================================================================
"""
