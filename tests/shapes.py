"""Large commands of each shape, for the tests of limits and for the benchmark. None starts a provider."""

# What comes first, what is repeated (N counts up), and what comes last.
SHAPES = {
    "lines": ("", "grep -n 'item N' src/file_N.py | head -5\n", ""),
    "words": ("touch", " file_N.txt", "\n"),
    "one word": ("echo '", "N ", "'\n"),
    "one bare word": ("echo ", "N", "\n"),
    "one heredoc": ("cat > notes.md <<EOF\n", "Line N holds $HOME and it's long.\n", "EOF\n"),
    "heredocs": ("", "cat > N.txt <<'EOF'\ntext N\nEOF\n", ""),
    "substitutions": ("", 'echo "$(basename "$(pwd)")" N\n', ""),
    "variables": ("v=a\n", 'vN="$v/N"; echo "$vN"\n', ""),
    "a growing variable": ("x=ls\n", 'x="$x N"\n', ""),
    "branches": ("", '[ -f N ] && x=N; echo "$x"\n', ""),
    "functions": ("", 'fN() { "$@"; }; fN echo N\n', ""),
    "appends": ("", "echo 'true N' >> run.sh\n", "sh run.sh\n"),
    "folders": ("", "cd dN; ./run\n", ""),
    "a pipeline": ("echo a", " | tr a N", "\n"),
}


def shaped(shape, size):
    first, repeated, last = SHAPES[shape]
    pieces, length = [], 0
    while length < size:
        pieces.append(repeated.replace("N", str(len(pieces))))
        length += len(pieces[-1])
    return first + "".join(pieces) + last
