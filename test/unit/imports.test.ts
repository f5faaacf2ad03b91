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

test('the library loads no package that its users do not get', () => {
  const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  const loaded = new Set(['infra/aws/index.ts', 'events/index.ts']);
  for (const file of loaded) for (const next of importsOf(file)) loaded.add(next);
  const packages = [...loaded].flatMap((file) =>
    [
      ...readFileSync(file, 'utf8').matchAll(
        /^import (?!type )[^;]*? from '(@?[\w-]+)(\/[\w-]+)?[/']/gm,
      ),
    ].map(([, first, second]) => (first.startsWith('@') ? first + second : first)),
  );
  expect(packages).toContain('constructs');
  expect(packages.filter((name) => !(name in { ...dependencies, ...peerDependencies }))).toEqual(
    [],
  );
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
