slug: workbench
title: Workbench
