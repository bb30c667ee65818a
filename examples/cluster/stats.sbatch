#!/usr/bin/env bash
#SBATCH --job-name=coalscope
#SBATCH --array=1-20
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=1G
#SBATCH --time=02:00:00
#SBATCH --requeue
#
# One part of any `stats` command in each task of an array, and then the merge:
#
#   job=$(sbatch --parsable stats.sbatch ld stats chr*.vcf.gz --samples pops.tsv --map genetic.map)
#   sbatch --dependency=afterok:$job --wrap 'coalscope merge parts/*.npz -o ld.npz'
#
# A task that ran out of time resumes when it is submitted again, as with --array=7,12.
set -euo pipefail

parts=${PARTS:-20}  # the whole array's size, which stays the same when only some are run again
mkdir -p parts
exec coalscope "$@" --part "$SLURM_ARRAY_TASK_ID/$parts" --jobs "$SLURM_CPUS_PER_TASK" \
    -o "parts/$SLURM_ARRAY_TASK_ID-of-$parts.npz"
