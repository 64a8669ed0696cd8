slug: sample
title: Sample
