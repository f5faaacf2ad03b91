import { parseAllDocuments } from 'yaml';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { run } from './command.ts';

export const chartImage = { repository: '127.0.0.1:1/kubetender', tag: '1' };

/** What the chart gives for these values. It throws Helm's own message. */
export async function renderChart(
  values = {},
  { chart = 'infra/chart', namespace = 'kubetender' } = {},
) {
  const { helm } = await findTools(['helm']);
  const input = JSON.stringify({ image: chartImage, ...values });
  const words = ['template', 'kubetender', chart, '-n', namespace, '-f', '-'];
  const { code, stdout, stderr } = await run(helm, words, { input });
  if (code !== 0) throw new Error(stderr);
  return parseAllDocuments(stdout).map((document) => document.toJS());
}
