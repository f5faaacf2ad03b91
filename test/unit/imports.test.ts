import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const sources = ['events', 'functions', 'infra']
  .flatMap((top) => readdirSync(top, { recursive: true }).map((file) => join(top, file)))
  .filter((file) => file.endsWith('.ts'));

/** What a file loads when it runs, and with `types` also what it only takes types from. */
function importsOf(file, { types = false } = {}) {
  const found = readFileSync(file, 'utf8').matchAll(
    /^(?:import|export) (type )?[^;]*?from '(\.[^']*\.ts)'|import\('(\.[^']*\.ts)'\)/gm,
  );
  return [...found].flatMap(([, isType, path, lazy]) =>
    types || (path && !isType) ? join(dirname(file), path ?? lazy) : [],
  );
}

test('no files load each other in a circle', () => {
  const done = new Set();
  const circles = [];
  function visit(file, path) {
    if (path.includes(file)) return circles.push([...path.slice(path.indexOf(file)), file]);
    if (done.has(file)) return;
    for (const next of importsOf(file)) visit(next, [...path, file]);
    done.add(file);
  }
  for (const file of sources) visit(file, []);
  expect(circles.map((circle) => circle.join(' → '))).toEqual([]);
});

test('functions/ holds only what a handler reaches', () => {
  const reached = new Set(sources.filter((file) => /^functions\/[^/]+\/handler\.ts$/.test(file)));
  for (const file of reached)
    for (const next of importsOf(file, { types: true })) reached.add(next);
  // An index is what a function shows to the command, and has no code of its own.
  const isIndex = (file) => /^functions\/[^/]+\/index\.ts$/.test(file);
  const own = sources.filter((file) => file.startsWith('functions/') && !isIndex(file));
  expect(own.filter((file) => !reached.has(file))).toEqual([]);
});
