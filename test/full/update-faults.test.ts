// Each kind of fault at every effect of each change in place and reboot.
process.env.DROVER_SIM_STRIDE = '1';
await import('../sim/update-faults.test.ts');
