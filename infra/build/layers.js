// An ESLint rule that enforces which folder may import which (see docs/architecture.md).
import { dirname, relative, resolve, sep } from 'node:path';

/** The topics of functions/shared, lowest first. Importing only downwards rules out cycles. */
const topics = [
  'kubernetes',
  'settings',
  'images',
  'chores',
  'workloads',
  'rollouts',
  'pins',
  'storage',
  'copies',
  'runtime',
  'notifications',
  'audit',
  'aws',
];

/** What each folder of infra/ may import of the others. */
const infra = {
  cluster: [],
  aws: ['cluster', 'build'],
  host: ['cluster'],
  sandbox: ['cluster', 'host'],
  cli: ['cluster', 'host', 'sandbox'],
  build: ['cluster'],
};

/** infra/ sees all of functions/shared, and of a function only what its index shows. */
const isShown = ([top, folder, file]) =>
  top === 'functions' && (folder === 'shared' || file === 'index.ts');

function mayImport([top, folder, topic], to) {
  const [toTop, toFolder, toTopic] = to;
  if (toTop === 'events' || (top === 'infra' && toTop === 'package.json')) return true;
  if (top === 'infra') {
    if (toTop !== 'infra') return isShown(to);
    return folder === toFolder || infra[folder].includes(toFolder);
  }
  if (top !== 'functions' || toTop !== 'functions') return false;
  if (folder !== 'shared') {
    return [folder, 'shared'].includes(toFolder) || ['admit', 'sweep'].includes(folder);
  }
  const rank = topics.indexOf(toTopic);
  return toFolder === 'shared' && rank >= 0 && rank <= topics.indexOf(topic);
}

export default {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const partsOf = (path) => relative(context.cwd, path).split(sep);
    const from = partsOf(context.filename);

    function check({ source }) {
      if (typeof source?.value !== 'string') return;
      const allowed = source.value.startsWith('.')
        ? mayImport(from, partsOf(resolve(dirname(context.filename), source.value)))
        : from[0] !== 'events' || source.value === 'zod';
      if (allowed) return;
      context.report({ node: source, message: `${from.join('/')} may not import ${source.value}` });
    }

    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
    };
  },
};
