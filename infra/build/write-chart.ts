import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { projectRoot } from './bundle.ts';
import { generatedChartFiles } from './chart.ts';

for (const [path, text] of Object.entries(generatedChartFiles()))
  await writeFile(join(projectRoot, 'infra/chart', path), text);
