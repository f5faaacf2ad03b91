/** Matches `*` and `?` without backtracking further than the last star, so no pattern can hang it. */
export function matchesGlob(glob: string, text: string): boolean {
  let globAt = 0;
  let textAt = 0;
  let star: { globAt: number; textAt: number } | undefined;
  while (textAt < text.length) {
    if (glob[globAt] === '*') {
      star = { globAt: ++globAt, textAt };
    } else if (glob[globAt] === '?' || glob[globAt] === text[textAt]) {
      globAt++;
      textAt++;
    } else if (star) {
      globAt = star.globAt;
      textAt = ++star.textAt;
    } else {
      return false;
    }
  }
  return /^\**$/.test(glob.slice(globAt));
}

/** False only if no text matches both. */
export function mayOverlap(one: string, other: string): boolean {
  const [ones, others] = [one.split(/[*?]/), other.split(/[*?]/)];
  if (ones.length === 1) return matchesGlob(other, one);
  if (others.length === 1) return matchesGlob(one, other);
  const [start = '', otherStart = ''] = [ones[0], others[0]];
  const [end = '', otherEnd = ''] = [ones.at(-1), others.at(-1)];
  return (
    (start.startsWith(otherStart) || otherStart.startsWith(start)) &&
    (end.endsWith(otherEnd) || otherEnd.endsWith(end))
  );
}
