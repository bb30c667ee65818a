# coalscope-spectrum coalscope sfs simulate --model beta --set alpha=1.5 --sample-size 60 --sites 500 --seed 2 -o spectrum.fs --quiet (seed 2)
61 unfolded
0 255 56 12 8 6 6 4 14 6 1 29 0 0 0 21 0 14 12 0 7 0 0 0 0 0 0 0 16 0 0 16 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 0
1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1
