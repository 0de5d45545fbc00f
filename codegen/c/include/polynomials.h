// Written by tools/polynomials.py.

INLINE T exp_polynomial_f32xN(T x) {
  T p = splat_T(0.0013858138117939234);
  p = fma_T(p, x, splat_T(0.00836669746786356));
  p = fma_T(p, x, splat_T(0.041667599231004715));
  p = fma_T(p, x, splat_T(0.16666541993618011));
  p = fma_T(p, x, splat_T(0.4999999701976776));
  return p;
}

INLINE T log_polynomial_f32xN(T x) {
  T p = splat_T(0.2963077425956726);
  p = fma_T(p, x, splat_T(0.39988186955451965));
  return p;
}

INLINE T log_precise_polynomial_f32xN(T x) {
  T p = splat_T(0.2342706322669983);
  p = fma_T(p, x, splat_T(0.2854672968387604));
  p = fma_T(p, x, splat_T(0.40000155568122864));
  return p;
}

INLINE T sin_polynomial_f32xN(T x) {
  T p = splat_T(2.601603910079575e-06);
  p = fma_T(p, x, splat_T(-0.00019807746866717935));
  p = fma_T(p, x, splat_T(0.008333041332662106));
  p = fma_T(p, x, splat_T(-0.16666658222675323));
  return p;
}

INLINE T tan_polynomial_f32xN(T x) {
  T p = splat_T(0.009602311067283154);
  p = fma_T(p, x, splat_T(0.0027595728170126677));
  p = fma_T(p, x, splat_T(0.024650800973176956));
  p = fma_T(p, x, splat_T(0.05335052311420441));
  p = fma_T(p, x, splat_T(0.1333952397108078));
  p = fma_T(p, x, splat_T(0.33333128690719604));
  return p;
}

INLINE T arcsin_polynomial_f32xN(T x) {
  T p = splat_T(0.042095039039850235);
  p = fma_T(p, x, splat_T(0.024220509454607964));
  p = fma_T(p, x, splat_T(0.04546250030398369));
  p = fma_T(p, x, splat_T(0.07495353370904922));
  p = fma_T(p, x, splat_T(0.16666752099990845));
  return p;
}

INLINE T arctan_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(0.0028423243202269077);
  odd = fma_T(odd, square, splat_T(0.04269874095916748));
  odd = fma_T(odd, square, splat_T(0.1064559817314148));
  odd = fma_T(odd, square, splat_T(0.19993145763874054));
  T even = splat_T(-0.016053270548582077);
  even = fma_T(even, square, splat_T(-0.07508683204650879));
  even = fma_T(even, square, splat_T(-0.14205896854400635));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.33333125710487366));
}

INLINE T erf_near_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(-0.0008018855005502701);
  odd = fma_T(odd, square, splat_T(-0.02685432881116867));
  odd = fma_T(odd, square, splat_T(-0.3761262595653534));
  T even = splat_T(7.882497448008507e-05);
  even = fma_T(even, square, splat_T(0.005189312156289816));
  even = fma_T(even, square, splat_T(0.11283597350120544));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.12837916612625122));
}

INLINE T erf_far_polynomial_f32xN(T x) {
  T square = x * x;
  T odd = splat_T(-0.00037846851046197116);
  odd = fma_T(odd, square, splat_T(-0.013031802140176296));
  odd = fma_T(odd, square, splat_T(-0.07859481126070023));
  odd = fma_T(odd, square, splat_T(-0.27320700883865356));
  T even = splat_T(0.0032296215649694204);
  even = fma_T(even, square, splat_T(0.03551657497882843));
  even = fma_T(even, square, splat_T(0.15427857637405396));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.4275835454463959));
}

INLINE T exp_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.5057618986690134e-08);
  odd = fma_T(odd, square, splat_T(2.7557395159371103e-06));
  odd = fma_T(odd, square, splat_T(0.00019841269733206289));
  odd = fma_T(odd, square, splat_T(0.008333333333382806));
  odd = fma_T(odd, square, splat_T(0.166666666666666));
  T even = splat_T(2.7626298348099336e-07);
  even = fma_T(even, square, splat_T(2.4801504521329715e-05));
  even = fma_T(even, square, splat_T(0.001388888893231792));
  even = fma_T(even, square, splat_T(0.04166666666657376));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.5000000000000006));
}

INLINE T log_polynomial_f64xN(T x) {
  T p = splat_T(0.14733428564379694);
  p = fma_T(p, x, splat_T(0.15320760228793887));
  p = fma_T(p, x, splat_T(0.18183279251088366));
  p = fma_T(p, x, splat_T(0.22222204637598394));
  p = fma_T(p, x, splat_T(0.2857142867541032));
  p = fma_T(p, x, splat_T(0.3999999999976969));
  return p;
}

INLINE T log_precise_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.13256259317157543);
  odd = fma_T(odd, square, splat_T(0.18181783749295324));
  odd = fma_T(odd, square, splat_T(0.2857142857004943));
  T even = splat_T(0.1320115997484892);
  even = fma_T(even, square, splat_T(0.1538678330011212));
  even = fma_T(even, square, splat_T(0.2222222252778535));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.4000000000000238));
}

INLINE T sin_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.7188480405190065e-15);
  odd = fma_T(odd, square, splat_T(1.6058931257943917e-10));
  odd = fma_T(odd, square, splat_T(2.7557319209305494e-06));
  odd = fma_T(odd, square, splat_T(0.008333333333333165));
  T even = splat_T(-7.642771090809264e-13);
  even = fma_T(even, square, splat_T(-2.505210670504557e-08));
  even = fma_T(even, square, splat_T(-0.00019841269841198495));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.16666666666666666));
}

INLINE T tan_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(2.1979075777180863e-05);
  odd = fma_T(odd, square, splat_T(9.813725876343887e-05));
  odd = fma_T(odd, square, splat_T(0.00014330106873154634));
  odd = fma_T(odd, square, splat_T(0.0005961937410684186));
  odd = fma_T(odd, square, splat_T(0.0035923339044556155));
  odd = fma_T(odd, square, splat_T(0.02186948996850207));
  odd = fma_T(odd, square, splat_T(0.13333333333447084));
  T even = splat_T(-4.954065967749708e-05);
  even = fma_T(even, square, splat_T(-3.588551635500701e-05));
  even = fma_T(even, square, splat_T(0.00021907180118590206));
  even = fma_T(even, square, splat_T(0.0014544877478014529));
  even = fma_T(even, square, splat_T(0.00886321415224627));
  even = fma_T(even, square, splat_T(0.05396825391146525));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.3333333333333253));
}

INLINE T arcsin_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.03181100662565914);
  odd = fma_T(odd, square, splat_T(0.019431898594213064));
  odd = fma_T(odd, square, splat_T(0.01216094246176478));
  odd = fma_T(odd, square, splat_T(0.017359577557206164));
  odd = fma_T(odd, square, splat_T(0.030381958801604388));
  odd = fma_T(odd, square, splat_T(0.0750000000032899));
  T even = splat_T(-0.016074692852579425);
  even = fma_T(even, square, splat_T(0.006563512384336708));
  even = fma_T(even, square, splat_T(0.013886497554714806));
  even = fma_T(even, square, splat_T(0.022371766360186462));
  even = fma_T(even, square, splat_T(0.04464285683594077));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.16666666666665433));
}

INLINE T arctan_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(0.00021751064751632688);
  odd = fma_T(odd, square, splat_T(0.003791130123197418));
  odd = fma_T(odd, square, splat_T(0.016821015277806606));
  odd = fma_T(odd, square, splat_T(0.033951112437665576));
  odd = fma_T(odd, square, splat_T(0.04670953264505568));
  odd = fma_T(odd, square, splat_T(0.05877043387733841));
  odd = fma_T(odd, square, splat_T(0.07692205748018947));
  odd = fma_T(odd, square, splat_T(0.11111110632591885));
  odd = fma_T(odd, square, splat_T(0.19999999999717802));
  T even = splat_T(-1.9680129489257683e-05);
  even = fma_T(even, square, splat_T(-0.001139880373336266));
  even = fma_T(even, square, splat_T(-0.009065889180018558));
  even = fma_T(even, square, splat_T(-0.02567161240524939));
  even = fma_T(even, square, splat_T(-0.04085898396250834));
  even = fma_T(even, square, splat_T(-0.05238211527060049));
  even = fma_T(even, square, splat_T(-0.06665809278689919));
  even = fma_T(even, square, splat_T(-0.09090900527788086));
  even = fma_T(even, square, splat_T(-0.14285714269511987));
  return fma_T(fma_T(even, x, odd), x, splat_T(-0.33333333333331583));
}

INLINE T erf_near_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(-7.798543850549947e-10);
  odd = fma_T(odd, square, splat_T(-1.6208829856810202e-07));
  odd = fma_T(odd, square, splat_T(-1.4924740785377576e-05));
  odd = fma_T(odd, square, splat_T(-0.0008548325982543225));
  odd = fma_T(odd, square, splat_T(-0.026866170643256995));
  odd = fma_T(odd, square, splat_T(-0.37612638903183543));
  T even = splat_T(1.3721520406351094e-08);
  even = fma_T(even, square, splat_T(1.6447471190594618e-06));
  even = fma_T(even, square, splat_T(0.00012055295112667001));
  even = fma_T(even, square, splat_T(0.005223977607269946));
  even = fma_T(even, square, splat_T(0.1128379167094513));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.12837916709551256));
}

INLINE T erf_far_polynomial_f64xN(T x) {
  T square = x * x;
  T odd = splat_T(-3.803053565337151e-11);
  odd = fma_T(odd, square, splat_T(-6.02484511392236e-09));
  odd = fma_T(odd, square, splat_T(-2.3654529865512723e-07));
  odd = fma_T(odd, square, splat_T(-4.077697696668703e-06));
  odd = fma_T(odd, square, splat_T(-4.437360447616379e-05));
  odd = fma_T(odd, square, splat_T(-0.00038157315709597985));
  odd = fma_T(odd, square, splat_T(-0.0027690006579534922));
  odd = fma_T(odd, square, splat_T(-0.016661866127226945));
  odd = fma_T(odd, square, splat_T(-0.0792269689163787));
  odd = fma_T(odd, square, splat_T(-0.2732120147838851));
  T even = splat_T(1.129161226964584e-12);
  even = fma_T(even, square, splat_T(6.029246616504288e-10));
  even = fma_T(even, square, splat_T(4.300403272803636e-08));
  even = fma_T(even, square, splat_T(1.0613850835340194e-06));
  even = fma_T(even, square, splat_T(1.3992830690365323e-05));
  even = fma_T(even, square, splat_T(0.00013304821680110824));
  even = fma_T(even, square, splat_T(0.001050088562208107));
  even = fma_T(even, square, splat_T(0.0069701258685685085));
  even = fma_T(even, square, splat_T(0.03757229586516568));
  even = fma_T(even, square, splat_T(0.15437156137098187));
  return fma_T(fma_T(even, x, odd), x, splat_T(0.427583576155807));
}
