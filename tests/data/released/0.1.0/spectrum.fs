# coalscope-spectrum coalscope sfs simulate --model beta --set alpha=1.5 --sample-size 60 --sites 500 --seed 2 -o spectrum.fs --quiet (seed 2)
61 unfolded
0 263 47 7 46 37 1 3 2 17 14 0 10 0 0 8 0 5 0 0 0 2 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 2 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 36 0
1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1
